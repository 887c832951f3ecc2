"""The entry point of `python -m hwrc` and `torchrun -m hwrc`."""

from hwrc.cli import main

if __name__ == "__main__":
    main(prog_name="hwrc")

"""The Verilog target: streaming models as hardware, generated with Amaranth."""

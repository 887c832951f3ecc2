"""Published image data sets, downloaded once and verified against their checksums."""

from dataclasses import dataclass
from pathlib import Path

from hwrc.data.storage import get_cache_directory
from hwrc.errors import DataError
from hwrc.progress import log_info

TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class PublishedDataset:
    """The URL of a data set's official directory, and `algorithm:digest` for each file in it."""

    base_url: str
    checksums: dict[str, str]


PUBLISHED_DATASETS = {
    "mnist": PublishedDataset(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        {
            "train-images-idx3-ubyte.gz": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "train-labels-idx1-ubyte.gz": "md5:d53e105ee54ea40749a09fcbcd1e9432",
            "t10k-images-idx3-ubyte.gz": "md5:9fb629c4189551a2d022fa330f9573f3",
            "t10k-labels-idx1-ubyte.gz": "md5:ec29112dd5afa0611ce80d1b7f02629c",
        },
    ),
    "fashion-mnist": PublishedDataset(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        {
            "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
            "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
            "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
        },
    ),
    "cifar10": PublishedDataset(
        "https://www.cs.toronto.edu/~kriz/",
        {"cifar-10-python.tar.gz": "md5:c58f30108f718f92721af3b95e74349a"},
    ),
    "cifar100": PublishedDataset(
        "https://www.cs.toronto.edu/~kriz/",
        {"cifar-100-python.tar.gz": "md5:eb9058c3a382ffc7106e4002c42a8d85"},
    ),
}


def download_dataset(name: str) -> Path:
    """Download any missing file of the data set `name`, and return its cache directory."""
    import pooch

    dataset = PUBLISHED_DATASETS[name]
    directory = get_cache_directory() / name
    pooch.get_logger().setLevel("WARNING")
    for file_name, checksum in dataset.checksums.items():
        algorithm, digest = checksum.split(":")
        path, url = directory / file_name, dataset.base_url + file_name
        if path.is_file():
            if pooch.file_hash(path, algorithm) != digest:
                log_info(f"Warning: {path} differs from the published file.")
            continue
        log_info(f"Downloading {url} to {directory}.")
        downloader = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
        try:
            pooch.retrieve(url, checksum, file_name, directory, downloader=downloader)
        except (OSError, ValueError) as error:
            cause = type(error).__name__ if isinstance(error, OSError) else "checksum mismatch"
            missing = [file for file in dataset.checksums if not (directory / file).is_file()]
            raise DataError(
                f"cannot download {url} ({cause}). Put {', '.join(missing)} in {directory}, "
                f"or set --data to a directory that contains {name}"
            ) from None
    return directory

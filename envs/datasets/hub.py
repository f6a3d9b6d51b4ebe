"""Splits of Hugging Face data sets, addressed as `hub:NAME:SPLIT` or `hub:NAME:CONFIG:SPLIT`."""

from collections.abc import Iterator

from apex.core import InputError
from apex.core.errors import require
from apex.core.hashing import digest
from apex.io.reading import Record

PREFIX = "hub:"


class HubSplit:
    """The records of one split on the hub. NAME may also be a local folder in the hub's layout."""

    def __init__(self, address: str) -> None:
        import datasets

        parts = address.removeprefix(PREFIX).split(":")
        require(len(parts) in (2, 3) and all(parts), f"{address}: write hub:NAME:SPLIT or hub:NAME:CONFIG:SPLIT")
        self._address, (name, *config, split) = address, parts
        try:
            self._rows = datasets.load_dataset(name, *config, split=split)
        except Exception as error:  # No network comes up as any of a dozen errors, from three libraries.
            reason = str(error).strip().partition("\n")[0][:160]
            raise InputError(
                f"{address}: cannot be loaded ({reason}). With no way to the hub, download the files elsewhere, and "
                "give them as data=files data.train=FILE data.eval=FILE"
            ) from error
        self.sha256 = ""
        """The hash of the rows, which is set once they have been read."""

    def __iter__(self) -> Iterator[Record]:
        self.sha256 = ""
        for number, row in enumerate(self._rows, 1):
            self.sha256 = digest([self.sha256, repr(row)], 64)
            yield Record.row(f"{self._address}:{number}", row)

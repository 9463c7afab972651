"""Aligned text."""

from tensorjt.results.display import Grid
from tensorjt.results.layout import ResultLayout
from tensorjt.results.writers.base import Writer


class TextWriter(Writer):
    """Aligned columns, for people."""

    def _write(self, layout: ResultLayout) -> None:
        self.stream.write(f"{Grid.of('', layout, None).text()}\n".encode())

"""A shard that comes in blocks, as a streamed one does."""

from dkm.shard import ArrayShard, Block


class InBlocks(ArrayShard):
    resident = False

    def __init__(self, values, weights=None, *, block_rows):
        super().__init__(values, weights)
        self._block_rows = block_rows

    def blocks(self):
        _, values, weights = self._block
        for start in range(0, self.rows, self._block_rows):
            span = slice(start, start + self._block_rows)
            yield Block(start, values[span], None if weights is None else weights[span])

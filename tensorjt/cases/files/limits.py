"""How large a file of cases may be. A few kilobytes can unpack to more than any memory."""

MAX_HELD_BYTES = 2**31
"""Of the cells that are in memory at once: a piece, or a file that is read whole."""
MAX_ROW_CHARACTERS = 2**24
MAX_TEXT_COLUMNS = 2**17
MAX_GZIP_RATIO = 500
"""Unpacked to packed. One line repeated for ever comes to about 1,000."""
ANY_RATIO_CHARACTERS = 2**25
MAX_WORKBOOK_BYTES = 2**30
"""Unpacked."""
MAX_CELLS_PER_BYTE = 4
"""Of a sheet's used range, to the bytes of its workbook. A filled cell takes ten or more."""
ANY_RATIO_CELLS = 2**22

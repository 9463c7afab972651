"""Draw the pictures in this folder again: python docs/images/make.py"""

from pathlib import Path

import tensorjt as tjt

HERE = Path(__file__).parent

clinic = tjt.compile(tjt.example())
findings = {"season": "winter", "fever": "high", "xray": "shadow"}
tjt.draw.posteriors(clinic, findings).save(HERE / "clinic.svg")

links = ["ab", "bc", "de", "ef", "gh", "hi", "ad", "dg", "be", "eh", "cf", "fi"]
factors = [tjt.Factor(list(link), [[2, 1], [1, 2]]) for link in links]
grid = tjt.compile(tjt.MarkovNetwork(dict.fromkeys("abcdefghi", 2), factors), order="min-fill")
tjt.draw.triangulated_graph(grid).save(HERE / "grid-triangulated.svg")
tjt.draw.junction_tree(grid).save(HERE / "grid-tree.svg")

"""Clean a noisy picture by exact inference on a grid in which neighbours tend to agree.

The cost is exponential in the grid's shorter side, and linear in the longer one.
"""

import numpy as np

import tensorjt as tjt

HEIGHT, WIDTH = 12, 36
FLIP = 0.15
"""The chance that noise flips a pixel."""
AGREEMENT = 0.9
"""The log-potential of two equal neighbours."""

y, x = np.mgrid[:HEIGHT, :WIDTH]
disc = np.hypot(y - 5.5, x - 6.5) < 4.6
cross = ((abs(y - 5.5) < 2) & (abs(x - 19.5) < 5)) | ((abs(y - 5.5) < 5) & (abs(x - 19.5) < 2))
block = (abs(y - 5.5) < 4) & (abs(x - 30.5) < 3)
clean = disc | cross | block
noisy = clean ^ (np.random.default_rng(0).random(clean.shape) < FLIP)

pixels = np.array([[f"{row},{column}" for column in range(WIDTH)] for row in range(HEIGHT)])
pairs = [
    *zip(pixels[:, :-1].flat, pixels[:, 1:].flat, strict=True),
    *zip(pixels[:-1].flat, pixels[1:].flat, strict=True),
]
factors = [tjt.Factor(pair, log_table=AGREEMENT * np.eye(2), name="agree") for pair in pairs]
jt = tjt.compile(tjt.MarkovNetwork(dict.fromkeys(pixels.flat, ("off", "on")), factors))

# A noisy pixel is virtual evidence: the chance of what was seen, given each true value.
evidence = {
    pixel: tjt.Likelihood([FLIP, 1 - FLIP] if seen else [1 - FLIP, FLIP])
    for pixel, seen in zip(pixels.flat, noisy.flat, strict=True)
}
marginals, best = jt.marginals(evidence), jt.mpe(evidence).assignment
pictures = {
    "Noisy": noisy,
    "Each pixel's likelier value": np.array([[marginals[p][1] > 0.5 for p in r] for r in pixels]),
    "The likeliest whole picture": np.array([[best[p] == "on" for p in r] for r in pixels]),
}
for title, picture in pictures.items():
    print(f"{title}: {(picture != clean).sum()} of {clean.size} pixels wrong")
    print(*map("".join, np.where(picture, "##", " .")), "", sep="\n")

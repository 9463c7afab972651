"""Planning and compiling a hidden Markov chain, as its length grows tenfold."""

import argparse

import numpy as np

import tensorjt as tjt
from benchmarks import common
from benchmarks.standard import first_call_seconds

SYMBOLS = 4


def hidden_chain(length, states):
    rng = np.random.default_rng(0)
    move, emit = (rng.dirichlet(np.ones(count), states) for count in (states, SYMBOLS))
    cpts = [tjt.CPT("h0", states, move[0])]
    cpts += [tjt.CPT(f"h{t}", states, move, [f"h{t - 1}"], name="move") for t in range(1, length)]
    cpts += [tjt.CPT(f"x{t}", SYMBOLS, emit, [f"h{t}"], name="emit") for t in range(length)]
    return tjt.BayesianNetwork(cpts)


def measure(length):
    import jax

    jax.jit(lambda x: x + 1)(1)
    net = hidden_chain(length, 5)
    codes, before = common.draw_codes(net, 2), common.peak_megabytes()
    return *first_call_seconds(net, codes), common.peak_megabytes() - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lengths", nargs="*", type=int, default=[1000, 10_000])
    table = common.Table("Steps", "Planning, s", "XLA, s", "More memory, MB")
    for length in parser.parse_args().lengths:
        table.add(length, *common.in_new_processes(measure, [(length,)])[0])


if __name__ == "__main__":
    main()

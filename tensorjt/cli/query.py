"""`tensorjt query`."""

from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from tensorjt.cases.observed import ObservedTargets
from tensorjt.cli import options
from tensorjt.cli.evidence import batches, marginals_rows, partition_batch
from tensorjt.cli.options import Library, Precision, ResultFormat, UnknownLabel
from tensorjt.cli.output import Destination
from tensorjt.errors import OptionError, TooLargeError
from tensorjt.results import Marginals


def query(
    model: options.Model,
    evidence: options.Findings = None,
    cases: options.Cases = None,
    targets: options.Targets = None,
    carry: options.Carry = None,
    ignore: options.Ignore = None,
    unknown: options.Unknown = UnknownLabel.error,
    encoding: options.Encoding = None,
    output: options.OutputFile = None,
    format: options.OutputFormat = None,
    dtype: options.Dtype = Precision.float64,
    max_memory: options.MaxMemory = None,
    backend: options.Backend = Library.auto,
    effort: options.Effort = 1.0,
    scheduler: options.Scheduler = None,
) -> None:
    """Posterior marginals and ln P(evidence), for one case or a file of them."""
    out = Destination(
        output, format, ResultFormat.csv if cases else ResultFormat.table, [model, cases]
    )
    reading = options.reading(carry, ignore, unknown, encoding)
    jt = options.compile_model(model, dtype, max_memory, backend, effort, targets=targets or None)
    named = jt.targets if targets and cases else ()
    observed = ObservedTargets({jt.encoder.names.position(name): name for name in named})
    if scheduler is not None:
        from tensorjt.cluster.scoring import scored_pieces

        if cases is None:
            raise OptionError("--scheduler spreads cases over workers, so it needs --cases.")
        encode = partial(partition_batch, evidence, cases, reading)
        with closing(scored_pieces(jt, cases, encode, scheduler, observed)) as pieces:
            out.pieces(pieces)
        return
    given = batches(jt.encoder, evidence, cases, reading, marginals_rows(jt))
    results = map(jt.marginals, observed.watching(given))
    if cases is None and out.format is ResultFormat.table:
        _show(next(results), out)
    elif cases is None and out.format is ResultFormat.json:
        _dump(next(results), out)
    else:
        out.pieces(result.layout() for result in results)


def _show(result: Marginals, out: Destination) -> None:
    grid = result.grid()
    # Evidence can make a Markov network easy while its normaliser stays out of reach.
    with suppress(TooLargeError):
        grid = replace(grid, title=f"{grid.title}, log_evidence {result.log_evidence:.6f}")
    out.grid(grid)


def _dump(result: Marginals, out: Destination) -> None:
    from tensorjt.results.writers.records import as_json

    marginals = {
        name: dict(zip(states, result[name].tolist(), strict=True))
        for name, states in result.variables.items()
    }
    out.text([as_json({"log_evidence": result.log_evidence, "marginals": marginals})])

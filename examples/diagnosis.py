"""Diagnose a patient by always ordering the test that is expected to tell the most.

The network's numbers are made up for illustration, and are no medical advice.
"""

import tensorjt as tjt

DISEASE = "pneumonia"
ENOUGH_NATS = 0.01

jt = tjt.compile(tjt.example())
findings = {"age": "senior", "season": "winter", "cough": "wet"}
# What each test will show, once it is ordered.
outcomes = {
    "fever": "high",
    "breathless": "yes",
    "aches": "no",
    "xray": "shadow",
    "swab": "negative",
    "oxygen": "normal",
}


def report(step: str) -> None:
    _, chance = jt.marginals(findings)[DISEASE]
    doubt = jt.entropy(findings)[DISEASE]
    print(f"{step:<22}P({DISEASE}) = {chance:.3f}, entropy {doubt:.3f} nats")


print(jt.mutual_information(DISEASE, findings, candidates=list(outcomes)), end="\n\n")
report("on arrival")
while outcomes:
    information = jt.mutual_information(DISEASE, findings, candidates=list(outcomes))
    test = information.ranking[0]
    if information[test] < ENOUGH_NATS:
        print(f"Not worth ordering: {', '.join(outcomes)}")
        break
    findings[test] = outcomes.pop(test)
    report(f"{test} = {findings[test]}")

print(f"\n{jt.contributions(DISEASE, findings)}")
print(f"\n{jt.sensitivity(DISEASE, 'yes', findings)}")

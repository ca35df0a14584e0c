"""Writes a PDDL domain, 20 small problems with their plans, and one large problem."""

import random
from pathlib import Path

Path("small").mkdir()
Path("small/domain.pddl").write_text("""(define (domain carry) (:requirements :strips :typing)
  (:types ball room)
  (:predicates (robot ?r - room) (at ?b - ball ?r - room) (holding ?b - ball) (free))
  (:action go :parameters (?from ?to - room) :precondition (robot ?from)
    :effect (and (not (robot ?from)) (robot ?to)))
  (:action pick :parameters (?b - ball ?r - room) :precondition (and (robot ?r) (at ?b ?r) (free))
    :effect (and (holding ?b) (not (at ?b ?r)) (not (free))))
  (:action drop :parameters (?b - ball ?r - room) :precondition (and (robot ?r) (holding ?b))
    :effect (and (at ?b ?r) (free) (not (holding ?b)))))""")


def write(name, balls):
    trips = {f"b{n}": random.sample(["r0", "r1", "r2", "r3"], 2) for n in range(balls)}
    start, goal = (" ".join(f"(at {b} {trip[end]})" for b, trip in trips.items()) for end in (0, 1))
    Path(f"{name}.pddl").write_text(f"""(define (problem p) (:domain carry)
      (:objects {" ".join(trips)} - ball r0 r1 r2 r3 - room)
      (:init (robot r0) (free) {start}) (:goal (and {goal})))""")
    plan, here = [], "r0"
    for ball, (source, target) in trips.items():
        plan += [f"(go {here} {source})"] * (here != source) + [f"(pick {ball} {source})"]
        plan += [f"(go {source} {target})", f"(drop {ball} {target})"]
        here = target
    return "\n".join(plan)


random.seed(0)
for number in range(20):
    Path(f"small/p{number}.plan").write_text(write(f"small/p{number}", 1 + number % 4))
write("large", 30)

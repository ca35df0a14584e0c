"""A small PDDL domain with every feature that lfir reads, its problems, and wasteful plans."""

from pathlib import Path
from random import Random

DOMAIN = """
(define (domain courier)
 (:requirements :strips :typing :negative-preconditions :action-costs)
 (:types van parcel - thing  thing town - object)
 (:constants depot - town)
 (:predicates (at ?x - thing ?t - town) (in ?p - parcel ?v - van) (loaded ?v - van)
              (route ?v - van ?from ?to - town) (washed ?v - van))
 (:functions (total-cost) - number (toll ?t - town) - number)
 (:action drive :parameters (?v - van ?from ?to - town)
  :precondition (and (at ?v ?from) (route ?v ?from ?to))
  :effect (and (not (at ?v ?from)) (at ?v ?to) (increase (total-cost) (toll ?to))))
 (:action load :parameters (?p - parcel ?v - van ?t - town)
  :precondition (and (at ?p ?t) (at ?v ?t) (not (loaded ?v)))
  :effect (and (not (at ?p ?t)) (in ?p ?v) (loaded ?v) (increase (total-cost) 1)))
 (:action unload :parameters (?p - parcel ?v - van ?t - town)
  :precondition (and (in ?p ?v) (at ?v ?t))
  :effect (and (at ?p ?t) (not (in ?p ?v)) (not (loaded ?v)) (increase (total-cost) 1)))
 (:action wash :parameters (?v - van)
  :precondition (at ?v depot)
  :effect (and (washed ?v) (increase (total-cost) 1))))
"""


def problem(parcels, seed, towns=4):
    """The text of a problem, and the lines of a plan that goes by the depot before each trip."""
    rng = Random(seed)
    places = ["depot", *(f"t{i}" for i in range(1, towns))]
    trips = {f"p{i}": rng.sample(places, 2) for i in range(parcels)}
    facts = ["(at v depot) (= (total-cost) 0)", *(f"(= (toll {t}) 2)" for t in places)]
    facts += [f"(route v {a} {b})" for a in places for b in places if a != b]
    facts += [f"(at {parcel} {start})" for parcel, (start, _) in trips.items()]
    goals = [f"(at {parcel} {end})" for parcel, (_, end) in trips.items()]
    text = f"""(define (problem some) (:domain courier)
 (:objects v - van {" ".join(trips)} - parcel {" ".join(places[1:])} - town)
 (:init {" ".join(facts)})
 (:goal (and {" ".join(goals)}))
 (:metric minimize (total-cost)))
"""
    plan = []
    here = "depot"
    for parcel, (start, end) in trips.items():
        stops = {"(wash v)": "depot", f"(load {parcel} v {start})": start}
        for action, town in (stops | {f"(unload {parcel} v {end})": end}).items():
            plan += [f"(drive v {here} {town})"] * (here != town) + [action]
            here = town
    return text, plan


def write(folder, count):
    """Writes a domain with problems and plans, and returns the options that name them."""
    folder = Path(folder)
    (folder / "domain.pddl").write_text(DOMAIN)
    for name in ("problems", "plans"):
        (folder / name).mkdir()
    for number in range(count):
        text, plan = problem(2 + number % 3, number)
        (folder / f"problems/p{number}.pddl").write_text(text)
        (folder / f"plans/p{number}.plan").write_text("\n".join(plan))
    paths = {"domain": "domain.pddl", "problems": "problems", "plans": "plans"}
    return [f"--data.{option}={folder / path}" for option, path in paths.items()]

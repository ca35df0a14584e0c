"""PDDL domains, problems and plans: a simulator and demonstrations in one."""

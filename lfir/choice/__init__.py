"""The likelihood of choices under weighted rules, its solver, and the models of people."""

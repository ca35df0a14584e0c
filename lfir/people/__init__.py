"""People share one rule set, and each weighs it in their own way.

Axes: S steps, N choices (one per step and decision), P options, G groups, R rules, K kinds.
"""

"""The one data model between the sources and the learner."""

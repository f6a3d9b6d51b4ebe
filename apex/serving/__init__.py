"""`apex serve`: a run's retriever, agent and reward over HTTP."""

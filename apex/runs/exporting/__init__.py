"""`apex export`: a run as one folder that answers anywhere, or its data and reward for another trainer."""

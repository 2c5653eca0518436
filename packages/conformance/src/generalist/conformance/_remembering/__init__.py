"""The real memory and archive, under simulated schedules."""

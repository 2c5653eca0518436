"""The real session, agent, gate and journal, under simulated schedules."""

"""CPU and GPU code for any operator, and the space of schedules for each target."""

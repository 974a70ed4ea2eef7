"""Turns a project's TVM schedules into a program."""

"""Compiled loops. They take arrays and return totals; they never communicate."""

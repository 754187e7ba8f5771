"""DBOS's workflows."""

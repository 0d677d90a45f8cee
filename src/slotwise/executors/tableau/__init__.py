"""Refreshes and flows on Tableau Server and Tableau Cloud, through the REST API."""

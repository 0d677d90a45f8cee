"""The client of Tableau's REST API: sessions, requests, and the records in its replies."""

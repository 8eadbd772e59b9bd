"""Passenger runs this as the user who has logged in to Open OnDemand."""

from perflow.serve.ondemand import create_application

application = create_application()

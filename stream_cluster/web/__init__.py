"""What people and their monitoring see: the worker's HTTP server and dashboard, and the HTML reports."""

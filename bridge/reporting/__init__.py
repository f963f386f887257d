"""What people read: figures, plots, CSV files, reports, the dashboard and alerts."""

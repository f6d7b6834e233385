"""The only code that knows the data folder: sessions, their files, jobs and history."""

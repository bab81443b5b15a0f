"""Which of a project's files a reviewer or a task may see, and reading only those."""

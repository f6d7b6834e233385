"""Search over a session's documents, by keyword and by meaning.

readers, passages   a file becomes passages, in a limited worker process
index               SQLite holds the passages, their FTS5 index and their vectors
embedding           a job adds the vectors
vector_search       the server alone copies them into Chroma, which one process may open
indexing, search    what the two tools do
"""

"""Search over a session's documents, by keyword and by meaning.

formats, pages      a document becomes pages, in a limited worker process, by pdf/, office/,
                    web_pages and notebooks; notation and equations say how it is written
readers, passages   pages, texts and tables become passages, in the same worker
viewing             or the pages that document_read shows
previews/           or the page that it shows in a browser
index               SQLite holds the passages, their FTS5 index and their vectors
embedding           a job adds the vectors
vector_search       the server alone copies them into Chroma, which one process may open
fusion              one order from the rankings by keyword and by meaning
updating            what an earlier labrack indexed is read again
indexing, search, reading   what the three tools do
"""

"""What `document_read` gives the page: a document as it looks, one page at a time.

reply               starts the worker; all the others run in it
kinds               which reader a file gets
pdf, markdown, notebook, office   each divides a file into pages, and shows one
page                the blocks of one page, and the one place where their HTML is made harmless
"""

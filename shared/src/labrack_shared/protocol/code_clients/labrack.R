# `tools$uniprot_get(accessions = ids)`: labrack's tools as R functions.
# The worker evaluates this in its own environment, which has `send` and `receive`.

max_argument_bytes <- 4e6
worker_pid <- Sys.getpid()

call_tool <- function(tool, arguments) {
  if (Sys.getpid() != worker_pid) {
    stop("Tools can be called only from the interpreter's own process.", call. = FALSE)
  }
  request <- list(type = "tool_request", number = 0, tool = tool)
  if (length(arguments)) request$arguments <- arguments
  text <- jsonlite::toJSON(request, auto_unbox = TRUE, null = "null", na = "null", digits = NA)
  if (nchar(text, "bytes") > max_argument_bytes) {
    stop("The arguments of ", tool, " are over 4 MB. Put the data in a file.", call. = FALSE)
  }
  # The server replies at once when it stops the code, so no reply is ever left in the channel.
  reply <- suspendInterrupts({
    send_text(text)
    receive()
  })
  Sys.sleep(0)
  if (!is.null(reply[["failure"]])) stop(tool_error(tool, reply[["failure"]]))
  simplify(reply[["result"]])
}

tool_error <- function(tool, failure) {
  error <- failure[["error"]]
  job <- if (is.null(failure[["job_id"]])) "" else paste(" in", failure[["job_id"]])
  what <- if (is.null(tool)) "Listing the tools" else tool
  text <- sprintf("%s failed%s (%s): %s %s", what, job, error$code, error$message, error$next_step)
  errorCondition(
    trimws(text), code = error$code, next_step = error$next_step,
    details = simplify(failure[names(failure) != "error"]), class = "labrack_error"
  )
}

# jsonlite's own simplifying turns numbers among text into text, and the gene "NA" into NA.
simplify <- function(value) {
  if (!is.list(value) || !length(value)) return(value)
  if (is.null(names(value))) {
    is_record <- function(item) is.list(item) && !is.null(names(item))
    return(if (all(vapply(value, is_record, NA))) as_frame(value) else as_vector(value))
  }
  columns <- simplify(value[["columns"]])
  rows <- value[["rows"]]
  is_table <- is.character(columns) && is.list(rows) && all(lengths(rows) == length(columns))
  if (is_table) value[["rows"]] <- list()
  value <- lapply(value, simplify)
  if (is_table) value[["rows"]] <- as_frame(rows, columns, seq_along(columns))
  value
}

as_vector <- function(items) {
  missing <- vapply(items, is.null, NA)
  modes <- unique(vapply(items[!missing], mode, ""))
  if (length(modes) > 1 || "list" %in% modes) return(lapply(items, simplify))
  items[missing] <- NA
  if (length(items)) unlist(items) else logical()
}

as_frame <- function(rows, columns = unique(unlist(lapply(rows, names))), keys = columns) {
  cells <- lapply(keys, function(key) as_vector(lapply(rows, `[[`, key)))
  structure(cells, names = columns, row.names = seq_along(rows), class = "data.frame")
}

tool_function <- function(x, name) {
  function(...) {
    arguments <- list(...)
    if (length(arguments) && !(length(names(arguments)) && all(nzchar(names(arguments))))) {
      stop("Give the arguments of ", name, " by name.", call. = FALSE)
    }
    call_tool(name, Filter(Negate(is.null), arguments))
  }
}

.S3method("$", "labrack_tools", tool_function)
.S3method("[[", "labrack_tools", function(x, i) tool_function(x, i))
.S3method("names", "labrack_tools", function(x) as.character(call_tool(NULL, NULL)))
.S3method("print", "labrack_tools", function(x, ...) print(names(x)))

# Under a package's name, so that library(labrack) works, though it is not needed.
attach(list(tools = structure(list(), class = "labrack_tools")), name = "package:labrack")

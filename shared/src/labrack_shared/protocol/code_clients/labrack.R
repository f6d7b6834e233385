# `tools$uniprot_get(accessions = ids)`: labrack's tools as R functions.
# `labrack$read_table("plate.xlsx", block = 2)`: a table, read as the tools read it.
# The worker evaluates this in its own environment, which has `send` and `receive`.

max_argument_bytes <- 4e6
worker_pid <- Sys.getpid()

call_tool <- function(tool, arguments) simplify(result_of(tool, arguments))

result_of <- function(tool, arguments) {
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
  reply[["result"]]
}

tool_error <- function(tool, failure) {
  error <- failure[["error"]]
  job <- if (is.null(failure[["job_id"]])) "" else paste(" in", failure[["job_id"]])
  what <- if (is.null(tool)) "Listing the tools" else sub("^labrack ", "", tool)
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

read_table <- function(path, ...) {
  if (!is.character(path) || length(path) != 1) stop("read_table takes one path.", call. = FALSE)
  options <- Filter(length, list(...))
  if (length(options) && !(length(names(options)) && all(nzchar(names(options))))) {
    stop("Give the options of read_table by name.", call. = FALSE)
  }
  # JSON would drop the names of types = c(id = "text").
  options <- lapply(options, function(value) if (is.null(names(value))) value else as.list(value))
  # In lab folders the server follows links.
  if (!startsWith(path, "/lab/")) path <- normalizePath(path, winslash = "/", mustWork = FALSE)
  if (!grepl("^(/|[A-Za-z]:)", path)) path <- file.path(getwd(), path)
  result_of("labrack read_table", c(list(path = unname(path)), options))

  head <- result_of("labrack next_line", NULL)
  unpack <- function(text, what, size) {
    bytes <- jsonlite::base64_dec(text)
    readBin(bytes, what, length(bytes) / size, size, endian = "little")
  }
  numbers <- list(double())
  texts <- list(character())
  rows <- 0L
  while (!is.null(part <- result_of("labrack next_line", NULL))) {
    rows <- rows + part$rows
    numbers[[length(numbers) + 1]] <- unpack(part$numbers, "double", 8)
    codes <- unpack(part$codes, "integer", 4)
    texts[[length(texts) + 1]] <- c(NA_character_, unlist(part$texts))[codes + 1L]
  }
  numbers <- unlist(numbers)
  texts <- unlist(texts)

  kinds <- unlist(head$kinds)
  is_text <- kinds %in% c("text", "big_integer")
  cells_of <- function(cells, place, width) cells[seq.int(place, by = width, length.out = rows)]
  columns <- vector("list", length(kinds))
  columns[is_text] <- lapply(seq_len(sum(is_text)), cells_of, cells = texts, width = sum(is_text))
  others <- kinds[!is_text]
  columns[!is_text] <- lapply(seq_along(others), function(place) {
    as_column(others[place], cells_of(numbers, place, length(others)))
  })
  names(columns) <- unlist(head$columns)
  big <- names(columns)[kinds == "big_integer"]
  kept <- sprintf("%s: kept as text, since R's numbers would round its integers.", big)
  for (note in kept) message(note)
  notes <- c(as.character(head$notes), kept)
  structure(columns, row.names = .set_row_names(rows), class = "data.frame", notes = notes)
}

as_column <- function(kind, cells) {
  cells[is.nan(cells)] <- NA
  fits_integer <- function() all(abs(cells) <= .Machine$integer.max, na.rm = TRUE)
  switch(kind,
    number = cells,
    boolean = as.logical(cells),
    integer = if (fits_integer()) as.integer(cells) else cells,
    date = .Date(cells),
    duration = .difftime(cells / 1e6, "secs"),
    .POSIXct(cells / 1e6, "UTC")
  )
}

.S3method("$", "labrack_tools", tool_function)
.S3method("[[", "labrack_tools", function(x, i) tool_function(x, i))
.S3method("names", "labrack_tools", function(x) as.character(call_tool(NULL, NULL)))
.S3method("print", "labrack_tools", function(x, ...) print(names(x)))

# Under a package's name, so that library(labrack) works, though it is not needed.
# read_table is inside a list, since loading readr would hide it behind another of that name.
attach(
  list(tools = structure(list(), class = "labrack_tools"), labrack = list(read_table = read_table)),
  name = "package:labrack"
)

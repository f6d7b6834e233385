# Runs each call's code in the global environment, as R's console would.
# Nothing of the worker's lives there, so rm(list = ls()) and redefined functions do no harm.
local(envir = new.env(parent = baseenv()), {
  channel <- paste0("/proc/self/fd/", commandArgs(trailingOnly = TRUE))
  figures <- file.path(Sys.getenv("SESSION_OUTPUT_DIR"), "figures")
  max_value_characters <- 20000
  calls <- 0
  devices <- character()  # The number of each PNG device that we opened, by its folder.

  # The channel is opened for each message, which lets it survive closeAllConnections().
  send <- function(message) send_text(jsonlite::toJSON(message, auto_unbox = TRUE, null = "null"))
  send_text <- function(text) {
    force(text)
    connection <- file(channel[2], "wb", raw = TRUE)
    on.exit(close(connection))
    writeLines(text, connection, useBytes = TRUE)
  }

  receive <- function() {
    connection <- file(channel[1], "rb", raw = TRUE)
    on.exit(close(connection))
    message <- jsonlite::parse_json(readLines(connection, n = 1, encoding = "UTF-8"))
    if (!is.null(message[["variables"]])) activate(message[["variables"]])
    message
  }

  # The session's packages have changed.
  first_path <- Sys.getenv("PATH")
  activate <- function(variables) {
    variables$PATH <- paste(variables$PATH, first_path, sep = ":")
    do.call(Sys.setenv, variables)
    Sys.unsetenv(names(variables)[!nzchar(variables)])
    .libPaths(c(variables[["R_LIBS"]], .libPaths()))
  }

  join_lines <- function(lines, limit) {
    text <- iconv(paste(lines, collapse = "\n"), "UTF-8", "UTF-8", sub = "byte")
    if (nchar(text) <= limit) return(text)
    paste0(substr(text, 1, limit), "\n[... ", nchar(text) - limit, " characters cut ...]")
  }

  open_device <- function(...) {
    pages <- tempfile("figure", tempdir(check = TRUE))
    dir.create(pages)
    grDevices::png(file.path(pages, "%05d.png"), width = 7, height = 5, units = "in", res = 150)
    devices[[pages]] <<- grDevices::dev.cur()
  }

  # With mode "x", since another interpreter may want the same number.
  claim_figure_name <- function() {
    dir.create(figures, showWarnings = FALSE)
    number <- 0
    repeat {
      name <- sprintf("%s/figure-%d.png", figures, number <- number + 1)
      if (file.exists(name)) next
      claimed <- try(suppressWarnings(close(file(name, "wxb"))), silent = TRUE)
      if (!inherits(claimed, "try-error") || !file.exists(name)) return(name)
    }
  }

  save_figures <- function() {
    on.exit(devices <<- character())
    for (pages in names(devices)) {
      # The user may have closed ours, and opened a device of their own under its number.
      number <- as.integer(devices[[pages]])
      path <- attr(as.list(.Devices)[number][[1]], "filepath")
      if (!is.null(path) && dirname(path) == pages) grDevices::dev.off(number)
      for (page in list.files(pages, full.names = TRUE)) {
        file.copy(page, claim_figure_name(), overwrite = TRUE)
      }
      unlink(pages, recursive = TRUE)
    }
  }

  # Called from the global environment, print finds the user's own methods.
  show <- function(value) eval(quote(base::print(value)), list(value = value), globalenv())

  describe <- function(value) {
    lines <- if (identical(class(value), "data.frame")) {
      rows <- if (nrow(value) > 20) 10 else 20
      size <- sprintf("[%d rows x %d columns]", nrow(value), ncol(value))
      c(utils::capture.output(show(utils::head(value, c(rows, 20)))), size)
    } else {
      utils::capture.output(show(value))
    }
    if (length(lines)) join_lines(lines, max_value_characters)
  }

  traceback_line <- function(source) {
    file <- attr(source, "srcfile")$filename
    if (!is.null(file) && startsWith(file, "<call ")) {
      sprintf("%s, line %d: %s", file, source[1], trimws(as.character(source)[1]))
    }
  }

  run <- function(code) {
    calls <<- calls + 1
    cell <- sprintf("<call %d>", calls)
    current <- NULL
    stack <- list()
    remember_stack <- function(condition) stack <<- lapply(sys.calls(), attr, "srcref")
    error_report <- function(message) {
      sources <- Filter(function(source) length(traceback_line(source)), c(list(current), stack))
      in_cell <- Filter(function(source) attr(source, "srcfile")$filename == cell, sources)
      frames <- utils::tail(unique(unlist(lapply(sources, traceback_line))), 20)
      list(error = list(
        message = join_lines(message, 500),
        line = if (length(in_cell)) in_cell[[length(in_cell)]][1],
        traceback = join_lines(c(frames, message), 4000)
      ))
    }
    evaluate <- function() {
      on.exit(save_figures())
      lines <- strsplit(code, "\r?\n")[[1]]
      steps <- parse(text = lines, srcfile = srcfilecopy(cell, lines), keep.source = TRUE)
      for (index in seq_along(steps)) {
        current <<- attr(steps, "srcref")[[index]]
        result <- withVisible(eval(steps[[index]], globalenv()))
        if (result$visible && index == length(steps)) return(describe(result$value))
        if (result$visible) show(result$value)
      }
    }
    tryCatch(
      withCallingHandlers(
        list(value = allowInterrupts(evaluate())),
        error = remember_stack,
        interrupt = remember_stack,
        warning = function(condition) {
          if (getOption("warn") %in% 0:1) {
            line <- if (!is.null(current)) sprintf(" (line %d)", current[1])
            cat("Warning", line, ": ", conditionMessage(condition), "\n", sep = "", file = stderr())
            tryInvokeRestart("muffleWarning")
          }
        }
      ),
      error = function(condition) error_report(paste("Error:", conditionMessage(condition))),
      interrupt = function(condition) error_report("Interrupted")
    )
  }

  parts_of_r <- c(
    "base", "compiler", "datasets", "graphics", "grDevices", "grid", "methods", "parallel",
    "splines", "stats", "stats4", "tcltk", "tools", "utils"
  )
  namespaces <- character()
  new_versions <- function() {
    loadNamespace("jsonlite")  # Sending the versions would load it, after they were taken.
    if (identical(namespaces, loadedNamespaces())) return(NULL)
    namespaces <<- loadedNamespaces()
    found <- sapply(utils::head(namespaces, 299), getNamespaceVersion, simplify = FALSE)
    found <- lapply(found[!names(found) %in% parts_of_r], unname)
    c(list(R = as.character(getRversion())), found)
  }

  worker <- sub("--file=", "", grep("^--file=", commandArgs(), value = TRUE))
  sys.source(file.path(dirname(worker), "labrack.R"), new.env(parent = environment(run)))

  options(device = open_device, width = 120, max.print = 2000, warn = 1)
  suspendInterrupts({
    send(list(type = "ready", versions = new_versions()))
    repeat {
      code <- receive()$code
      # An interrupt that came just too late for the last call is not meant for this one.
      tryCatch(allowInterrupts(Sys.sleep(0)), interrupt = identity)
      reply <- run(code)
      flush(stdout())
      send(c(list(type = "done", versions = new_versions()), reply))
    }
  })
})

# Gives each step of replay.R its files and its tools' replies, as it had them in the session, and
# checks its outputs. replay/r.json says what they were. It needs R 4 and jsonlite.
# Nothing of it lives in the global environment, which is the steps' own.
export <- normalizePath(".", winslash = "/")
local(envir = list2env(list(export = export), parent = baseenv()), {
  rm("export", envir = globalenv())
  # As in the sandbox, since they decide how text sorts and how times print.
  suppressWarnings(lapply(c("LC_CTYPE", "LC_COLLATE", "LC_TIME"), Sys.setlocale, "C.UTF-8"))
  Sys.setenv(TZ = "UTC")

  plan <- jsonlite::read_json(file.path(export, "replay/r.json"))
  fail <- function(...) stop(errorCondition(paste0(...), class = "labrack_replay_error"))

  # The folder's path should need no quotes in a command, a query or a URL.
  places <- c(export, normalizePath(dirname(tempdir()), winslash = "/"))
  place <- c(grep("^[A-Za-z0-9_./:-]+$", places, perl = TRUE, value = TRUE), export)[1]
  root <- file.path(place, basename(tempfile("replay-", place)))
  if (!dir.create(root, mode = "0700")) fail(root, " could not be made.")
  if (place != export) suppressWarnings(file.symlink(root, file.path(export, basename(root))))
  at <- function(path) file.path(root, path)

  sha256 <- function(file) {
    if (getRversion() >= "4.5") return(unname(getExportedValue("tools", "sha256sum")(file)))
    program <- Filter(nzchar, Sys.which(c("sha256sum", "shasum")))
    if (!length(program)) fail("Comparing files needs R 4.5, sha256sum or shasum.")
    options <- if (names(program)[1] == "shasum") c("-a", "256") else character()
    substr(system2(program[1], options, stdin = file, stdout = TRUE), 1, 64)
  }

  is_file <- function(path) utils::file_test("-f", at(path))
  matched <- character()  # The paths that have held the hash which the running step should give.

  # The changes to the folder that a plan can name.
  change <- list(
    check = function(path, digest) {
      if (is_file(path) && identical(sha256(at(path)), digest)) matched <<- c(matched, path)
    },
    remove = function(path) unlink(at(path), recursive = TRUE, expand = FALSE),
    folder = function(path) dir.create(at(path), showWarnings = FALSE, recursive = TRUE),
    # The reader may have taken results or large files out, which most steps do not need.
    copy = function(path, packed) {
      target <- cleared(path)
      if (!file.exists(file.path(export, packed))) {
        message(packed, " has been taken out of the export.")
      } else if (!file.copy(file.path(export, packed), target, copy.mode = FALSE)) {
        fail(packed, " could not be copied.")
      }
    },
    # For a file that code may list or delete, but that no step read.
    placeholder = function(path, size) {
      connection <- file(cleared(path), "wb")
      on.exit(close(connection))
      if (size > 0) {
        seek(connection, size - 1, rw = "write")
        writeBin(raw(1), connection)
      }
    },
    missing = function(path, digest) {
      found <- file.path(export, "missing", path)
      if (!file.exists(found) || !(is.null(digest) || sha256(found) == digest)) {
        fail(
          "The export lacks ", path, " as this step had it (SHA-256 ", digest, "). ",
          "If you have that file, put it at ", found, "."
        )
      }
      change$copy(path, file.path("missing", path))
    }
  )
  cleared <- function(path) {
    change$remove(path)
    change$folder(dirname(path))
    at(path)
  }
  apply_changes <- function(changes) for (each in changes) do.call(change[[each[[1]]]], each[-1])

  # Lab folders are read in place: at /lab, or in the folder that LAB_DIR names.
  lab <- Sys.getenv("LAB_DIR")
  lab <- if (nzchar(lab)) normalizePath(lab, winslash = "/", mustWork = FALSE) else "/lab"
  require_lab_file <- function(path, size, digest) {
    file <- paste0(lab, sub("^/lab", "", path))
    if (!utils::file_test("-f", file)) {
      fail(
        "This step read ", path, ", which the export does not hold, and there is no ", file, ". ",
        "Set the environment variable LAB_DIR to a folder that stands for /lab."
      )
    }
    if (file.size(file) != size || !(is.null(digest) || sha256(file) == digest)) {
      known <- c(sprintf("%.0f bytes", as.numeric(size)), sprintf("SHA-256 %s", digest))
      fail(file, " is not ", path, " as this step read it (", paste(known, collapse = ", "), ").")
    }
  }

  # labrack.R is the sandbox's own. It calls a tool with `send_text`, and then `receive`.
  running <- NULL
  calls <- list()
  keys <- character()
  request <- NULL
  call_error <- NULL
  key_of <- function(call) {
    normal <- function(text) {
      text <- gsub(root, plan$mount, text, fixed = TRUE)
      gsub(plan$ignored, "", gsub(paste0(lab, "/"), "/lab/", text, fixed = TRUE), perl = TRUE)
    }
    arguments <- call[["arguments"]]
    arguments <- if (length(arguments)) rapply(arguments, normal, "character", how = "replace")
    text <- jsonlite::toJSON(arguments, auto_unbox = TRUE, null = "null", digits = NA)
    if (is.null(call[["tool"]])) "names(tools)" else paste(call[["tool"]], text)
  }
  send_text <- function(text) request <<- jsonlite::parse_json(text)
  table_lines <- character()
  receive <- function() {
    if (identical(request[["tool"]], "labrack next_line")) {
      on.exit(table_lines <<- table_lines[-1])
      return(list(result = if (length(table_lines)) jsonlite::parse_json(table_lines[1])))
    }
    remember <- function(error) call_error <<- error
    withCallingHandlers(answer(key_of(request)), labrack_replay_error = remember)
  }
  answer <- function(key) {
    if (is.na(place <- match(key, keys))) {
      recorded <- if (length(keys)) sprintf("The next was %.500s.", keys[1]) else "None is left."
      called <- sprintf("Step %d calls %.500s", running, key)
      fail(called, ", which is not among its recorded calls. ", recorded)
    }
    call <- calls[[place]]
    calls <<- calls[-place]
    keys <<- keys[-place]
    apply_changes(call$changes)
    if (identical(call[["tool"]], "labrack read_table") && !is.null(call$reply[["result"]])) {
      name <- sprintf("replay/tables/%s.jsonl", call$reply$result$reading)
      table_lines <<- readLines(file.path(export, name))
    }
    call$reply
  }
  load_calls <- function(step) {
    lines <- if (length(step$calls)) readLines(file.path(export, step$recording))
    with_changes <- function(line, changes) c(jsonlite::parse_json(line), list(changes = changes))
    calls <<- unname(Map(with_changes, lines, step$calls))
    keys <<- vapply(calls, key_of, "")
  }
  sys.source(file.path(export, "replay/labrack.R"), new.env())

  # Each interpreter has its own variables and working folder.
  current <- NULL
  aside <- list()
  enter <- function(interpreter) {
    if (!is.null(current) && current != interpreter) {
      variables <- as.list(globalenv(), all.names = TRUE)
      aside[[current]] <<- list(variables = variables, place = getwd())
      rm(list = names(variables), envir = globalenv())
      entered <- aside[[interpreter]]
      list2env(as.list(entered$variables), globalenv())
      setwd(if (is.null(entered)) root else entered$place)
    }
    current <<- interpreter
  }

  # A plot that the code does not save itself goes to figures/figure-N.png, as in the sandbox.
  devices <- list()
  open_device <- function(...) {
    dir.create(pages <- tempfile("figure"))
    grDevices::png(file.path(pages, "%05d.png"), width = 7, height = 5, units = "in", res = 150)
    devices[[pages]] <<- grDevices::dev.cur()
  }
  save_figures <- function() {
    for (pages in names(devices)) {
      path <- attr(as.list(.Devices)[devices[[pages]]][[1]], "filepath")
      if (!is.null(path) && dirname(path) == pages) grDevices::dev.off(devices[[pages]])
      for (page in list.files(pages, full.names = TRUE)) {
        number <- 1
        while (is_file(name <- sprintf("figures/figure-%d.png", number))) number <- number + 1
        file.copy(page, cleared(name))
      }
    }
    devices <<- list()
  }

  # Puts the replay's folder for the session's, and `lab` for /lab, in each string of parsed code.
  moved <- function(text, pattern, to) {
    gsub(pattern, gsub("\\", "\\\\", to, fixed = TRUE), text, perl = TRUE)
  }
  with_root <- function(code) {
    if (is.character(code) && validUTF8(code)) {
      return(moved(moved(code, plan$lab_path, lab), plan$mounted_path, root))
    }
    if (!is.call(code) && !is.pairlist(code)) return(code)
    for (index in seq_along(code)) {
      if (typeof(code[[index]]) %in% c("character", "language", "pairlist")) {
        code[[index]] <- with_root(code[[index]])
      }
    }
    code
  }

  evaluate <- function(code) {
    on.exit(save_figures())
    for (expression in parse(text = enc2utf8(code), keep.source = TRUE)) {
      if (grepl(paste0(plan$mount, "|/lab"), code)) expression <- with_root(expression)
      result <- withVisible(eval(expression, globalenv()))
      if (result$visible) eval(quote(base::print(value)), result["value"], globalenv())
    }
  }

  verdicts <- character()
  calls_not_made <- character()
  check <- function(results) {
    digests <- unlist(results)
    paths <- as.character(names(digests))
    Map(change$check, paths, digests)
    verdicts <<- verdicts[!names(verdicts) %in% setdiff(names(results), paths)]
    otherwise <- ifelse(is_file(paths), "differs", "not written")
    verdicts[paths] <<- ifelse(paths %in% matched, "same", otherwise)
  }

  replay_step <- function(number, ...) {
    step <- plan$steps[[as.character(running <<- number)]]
    cat("## Step ", number, "\n", sep = "")
    for (file in step[["lab"]]) do.call(require_lab_file, file)
    enter(step$interpreter)
    apply_changes(step$before)
    load_calls(step)
    call_error <<- NULL
    matched <<- character()
    error <- tryCatch(evaluate(paste0(...)), error = identity)
    if (!is.null(call_error)) stop(call_error)  # The code may have caught it.
    if (!is.null(error)) {
      # What ran before an error may have set variables that later steps use.
      if (!step$failed) fail("Step ", number, " failed: ", conditionMessage(error))
      message("Step ", number, " failed, as it did in the session: ", conditionMessage(error))
    }
    check(step$results)
    if (length(calls)) {
      line <- sprintf("not made: %d of the tool calls of step %d", length(calls), number)
      calls_not_made <<- c(calls_not_made, line)
    }
    for (call in calls) apply_changes(call$changes)
  }

  replay_compare <- function() {
    apply_changes(plan$after)
    cat("## Are the results the same?\n")
    writeLines(c(sprintf("%s: %s", verdicts, names(verdicts)), calls_not_made))
  }

  attach(list(.replay_step = replay_step, .replay_compare = replay_compare), name = "replay")
  options(device = open_device, width = 120, max.print = 2000, warn = 1)
  Sys.setenv(SESSION_DIR = root, SESSION_OUTPUT_DIR = root)
  setwd(root)
  cat("Working in ", root, "\n", sep = "")
})

/* Errors */

static __thread char error_text[1024];

__attribute__((format(printf, 2, 3))) static model_status fail(model_status status,
                                                               const char *format, ...) {
  va_list values;
  va_start(values, format);
  vsnprintf(error_text, sizeof error_text, format, values);
  va_end(values);
  return status;
}

static model_status null_given(const char *function) {
  return fail(MODEL_ERROR_ARGUMENT, "%s was given a null pointer", function);
}

const char *model_last_error(void) { return error_text; }

const char *model_status_message(model_status status) {
  switch (status) {
    case MODEL_OK: return "no error";
    case MODEL_ERROR_ARGUMENT: return "an argument is not valid";
    case MODEL_ERROR_MEMORY: return "out of memory";
    case MODEL_ERROR_FILE: return "the weights cannot be read";
    case MODEL_ERROR_WEIGHTS: return "the weights are damaged, or not this model's";
    case MODEL_ERROR_CPU: return "this CPU cannot run the model";
    case MODEL_ERROR_INPUT: return "an input does not fit the model";
    case MODEL_ERROR_NOT_RUN: return "the model has not been run";
    case MODEL_ERROR_RUN: return "the run failed";
  }
  return "unknown status";
}

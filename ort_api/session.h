// Sessions, as clients hold them.
#pragma once

#include "converter/session/session.h"
#include "ort_api/api.h"

struct OrtSession : nnplay::session::Session {
  using Session::Session;
};

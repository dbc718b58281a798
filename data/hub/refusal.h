// What a failed request means, and what to do about it. The server's own words are never repeated,
// since they could quote the token.
#pragma once

#include "data/hub/environment.h"
#include "data/hub/http.h"
#include "data/hub/name.h"

// Always returns false.
bool refusal_explain(Error *error, const HttpResponse *response, const Endpoint *endpoint,
                     const HubName *name);

// How long the server asks to be left alone; 0 if it does not say.
int64_t refusal_wait_seconds(const HttpResponse *response);

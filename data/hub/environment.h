// Hugging Face's environment variables, read as its own library huggingface_hub reads them. An
// empty one counts as unset.
#pragma once

#include "core/error.h"

// Where the hub is, and what proves who is asking. The last two are secret: they go to `origin`
// alone, and into no message or file.
typedef struct {
    char *url;          // with no credentials and no closing slash
    char *origin;       // its scheme, host and port
    char *token_source; // the variable or the file that has the token, or NULL
    char *token;        // or NULL
    char *credentials;  // USER:PASSWORD as written in HF_ENDPOINT, or NULL
} Endpoint;

// Free it whatever the outcome.
bool environment_endpoint(Endpoint *endpoint, Error *error);
void environment_free_endpoint(Endpoint *endpoint);

char *environment_cache_folder(void); // a new string

// The variable that forbids the network, or NULL.
const char *environment_offline_variable(void);

// How long the server may stay silent, in a download or in any other request.
int environment_timeout_seconds(bool downloads);

// The value of the first of these variables that is set, or NULL.
#define ENVIRONMENT_FIRST(...) environment_first((const char *[]){__VA_ARGS__, NULL})
const char *environment_first(const char *const *names);

#include "cli/run/load.h"

#include "cli/machine/engine_open.h"

void load_engine(Engine *engine, Start *start, const Settings *settings, Mode mode) {
    Error error;
    engine_open(engine, settings, mode);
    if (!model_load_weights(&engine->model, engine->machine.device, &start_model(start)->weights,
                            &error))
        fail("%s", error.message);
    start_close(start);
    machine_announce(&engine->machine);
    machine_advise(&engine->machine, engine->model.precision);
}

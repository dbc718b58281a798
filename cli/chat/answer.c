#include "cli/chat/answer.h"

#include "cli/run/generate.h"

Writer answer_writer(const ChatFormat *format, const Settings *settings) {
    Writer writer = writer_create(format->tokenizer, settings);
    writer.end_token = format->end_token;
    if (format->end_token == TOKEN_NONE) writer.ending = text_buffer_span(&format->ending);
    return writer;
}

bool answer_print_sample(const Engine *engine, const ChatFormat *format, const Settings *settings,
                         const int32_t *prompt, int64_t prompt_length, int64_t step, Error *error) {
    Sampler sampler =
        sampler_create(&engine->model, engine->machine.device, &engine->activations,
                       generate_sampling(format->tokenizer, settings, step), prompt, prompt_length);
    Writer writer = answer_writer(format, settings);
    bool ok = writer_run(&writer, &sampler, error);
    writer_destroy(&writer);
    sampler_destroy(&sampler);
    return ok;
}

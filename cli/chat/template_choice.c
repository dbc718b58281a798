#include "cli/chat/template_choice.h"

#include <stdlib.h>

#include "cli/flags/flag_value.h"
#include "data/chat/builtin_template.h"
#include "data/chat/template_files.h"
#include "data/text_reader.h"

#define WAY_OUT "give --chat-template chatml, plain, or a file of your own"
#define MAX_FILE_BYTES MIB

static bool read_date(struct tm *date, const char *text, Error *error) {
    struct tm named = {0};
    if (text) {
        const char *rest = strptime(text, CHAT_DATE_FORMAT, &named);
        int day = named.tm_mday;
        timegm(&named); // the 30th of February becomes another day
        if (!rest || *rest || named.tm_mday != day)
            return error_set(error, "--chat-date '%s': give a date, as in 2025-07-26", text);
    } else {
        localtime_r(&(time_t){time(NULL)}, &named);
    }
    *date = (struct tm){.tm_year = named.tm_year,
                        .tm_mon = named.tm_mon,
                        .tm_mday = named.tm_mday,
                        .tm_wday = named.tm_wday,
                        .tm_yday = named.tm_yday};
    return true;
}

// However it was saved: see data/text_reader.h.
static bool read_file(TextBuffer *source, const char *path, Error *error) {
    TextReader reader;
    bool ok = text_reader_open(&reader, path, false, error);
    if (ok && reader.file.bytes > MAX_FILE_BYTES)
        ok = error_set(error, "%s: is over 1 MiB, far more than a template may have", path);
    while (ok && reader.offset < reader.file.bytes) {
        ok = text_reader_next_piece(&reader, error) ||
             error_set(error, "%s: cannot be read as text; save it as UTF-8", path);
        if (ok) text_buffer_append(source, (Span){reader.piece.start, reader.piece.bytes});
    }
    if (ok && reader.first_invalid >= 0)
        ok = error_set(error, "%s: is not valid text; save it as UTF-8", path);
    text_reader_close(&reader);
    return ok || error_set(error, "--chat-template %s; " WAY_OUT, error->message);
}

static bool read_named(TextBuffer *source, const char *name, const Tokenizer *tokenizer,
                       Error *error) {
    if (!builtin_template_is(name)) return read_file(source, name, error);
    char *text = builtin_template_create(name, tokenizer, error);
    if (text) text_buffer_append(source, span_of(text));
    free(text);
    return source->bytes > 0;
}

// It leaves the source empty if there is none.
static bool read_own(TextBuffer *source, const Tokenizer *tokenizer, Error *error) {
    char *text;
    bool ok = chat_templates_read_default(&text, &tokenizer->files, error);
    if (text) text_buffer_append(source, span_of(text));
    free(text);
    return ok || error_set(error, "%s, or " WAY_OUT, error->message);
}

// A checkpoint has the template that its run was given, whose file may be gone or changed by now.
static const char *name_to_read(const Tokenizer *tokenizer, const Settings *settings) {
    const DataSettings *data = &settings->data;
    bool is_kept = data->has_saved_template && tokenizer->files.count > 0 &&
                   !settings_given(settings, &data->chat_template);
    return is_kept ? NULL : data->chat_template;
}

bool template_choice_open(ChatFormat *format, const Tokenizer *tokenizer, const Settings *settings,
                          Error *error) {
    *format = (ChatFormat){0};
    struct tm date = {0};
    if (!read_date(&date, settings->data.chat_date, error)) fail_usage("%s", error->message);
    const char *name = name_to_read(tokenizer, settings);
    const char *origin = name ? name : "the model's chat template";
    TextBuffer source = {0};
    bool ok =
        name ? read_named(&source, name, tokenizer, error) : read_own(&source, tokenizer, error);
    if (ok && !name && source.bytes == 0)
        ok = error_set(error, "the model has no chat template, so it is not known how it reads a "
                              "chat; " WAY_OUT);
    if (ok && !chat_format_open(format, tokenizer, text_buffer_span(&source), origin, date, error))
        ok = error_set(error, "%s; " WAY_OUT, error->message);
    if (ok && format->ending.bytes == 0)
        warning("%s: puts nothing after the last answer, so a model cannot learn to end its turn",
                origin);
    free(source.start);
    return ok;
}

void template_choice_keep_date(Settings *settings, const ChatFormat *format) {
    if (!format->jinja || !jinja_reads_date(format->jinja) || settings->data.chat_date) return;
    char text[32];
    Error never;
    strftime(text, sizeof text, CHAT_DATE_FORMAT, &format->date);
    flag_set(settings, flag_of_field(settings, &settings->data.chat_date), text, ORIGIN_DEFAULT,
             &never);
}

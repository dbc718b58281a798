// Each path is expanded to a sorted list of files, each file is looked at, and the strays in a
// folder are left out: a README among images or chats, or a logo among text.
#include "data/inputs.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "core/list.h"
#include "data/chat/record_files.h"
#include "data/documents.h"
#include "data/inputs_detect.h"

const char *const data_format_names[DATA_FORMAT_COUNT] = {
    [DATA_AUTO] = "auto",     [DATA_TEXT] = "text",     [DATA_RAW] = "raw",
    [DATA_JSONL] = "jsonl",   [DATA_JSON] = "json",     [DATA_CSV] = "csv",
    [DATA_SHARD] = "shard",   [DATA_NPY] = "npy",       [DATA_UINT16] = "uint16",
    [DATA_UINT32] = "uint32", [DATA_IMAGES] = "images",
};

typedef enum { KEPT, SKIP_EMPTY, SKIP_OWN, SKIP_TABLE, SKIP_STRAY, VERDICT_COUNT } Verdict;

typedef struct {
    Input input; // its path is the search's; a foreign file has DATA_AUTO
    Detection detection;
    Verdict verdict;
    Opening opening;
} Candidate;

// What one path stands for.
typedef struct {
    const InputsQuery *query;
    Search search;
    Candidate *files; // [search.count]
} Group;

// ---- Each file ----

static bool is_read_as_text(DataFormat format) {
    return format == DATA_TEXT || format == DATA_JSONL || format == DATA_JSON || format == DATA_CSV;
}

// --data-format is trusted, except that text must not be binary, that no pointer stands for its
// file, and that a folder's images are told apart from its other files.
static void apply_asked_format(Candidate *file, DataFormat asked) {
    Detection *found = &file->detection;
    bool is_image = found->format == DATA_IMAGES;
    bool is_sorted_out =
        !file->input.is_named && (asked == DATA_IMAGES || (is_image && is_read_as_text(asked)));
    bool stays_foreign = is_read_as_text(asked) || (found->is_pointer && asked != DATA_RAW);
    if (asked != DATA_AUTO && !is_sorted_out)
        *found = (Detection){.format = asked, .foreign = stays_foreign ? found->foreign : NULL};
    file->input.format = found->format;
}

static Verdict first_verdict(const Candidate *candidate, const File *file, const FileHead *head,
                             const char *out) {
    const Input *input = &candidate->input;
    if (input->bytes == 0) return SKIP_EMPTY;
    if (input->is_named) return KEPT;
    const char *slash = strrchr(input->path, '/');
    if (strcmp(slash ? slash + 1 : input->path, INPUTS_NANOGPT_TABLE) == 0) return SKIP_TABLE;
    bool is_own_shard =
        candidate->detection.format == DATA_SHARD && out && file_is_same(input->path, out);
    return is_own_shard || own_output_is_file(file, head->start, head->bytes) ? SKIP_OWN : KEPT;
}

static bool examine(Candidate *candidate, const InputsQuery *query, Error *error) {
    Input *input = &candidate->input;
    File file;
    if (!file_open(&file, input->path, FILE_READ, error)) return false;
    struct stat status = {0};
    fstat(file.descriptor, &status); // it has just succeeded in file_open
    input->identity = (FileIdentity){status.st_dev, status.st_ino};
    input->bytes = file.bytes;
    FileHead head;
    bool ok = inputs_detect(&candidate->detection, &head, &file, query->text_key, error);
    if (ok) candidate->verdict = first_verdict(candidate, &file, &head, query->out);
    if (ok) apply_asked_format(candidate, query->format);
    file_close(&file);
    return ok;
}

// ---- The files of one path ----

// Images win if they are all that there is, or if there are several, as many as the other files,
// and they are not dwarfed by them.
static bool is_mostly_images(const Group *group) {
    enum { OTHERS, IMAGES, DWARFED = 10 };
    int64_t count[2] = {0};
    int64_t bytes[2] = {0};
    for (int64_t i = 0; i < group->search.count; i++) {
        const Input *input = &group->files[i].input;
        if (group->files[i].verdict != KEPT) continue;
        int kind = input->format == DATA_IMAGES ? IMAGES : OTHERS;
        count[kind]++;
        bytes[kind] += input->bytes;
    }
    if (count[OTHERS] == 0) return count[IMAGES] > 0;
    return count[IMAGES] >= larger(count[OTHERS], 2) && bytes[IMAGES] > bytes[OTHERS] / DWARFED;
}

// Fails if nothing is left.
static bool leave_out_strays(Group *group, Error *error) {
    DataFormat asked = group->query->format;
    bool images = asked == DATA_AUTO ? is_mostly_images(group) : asked == DATA_IMAGES;
    const char *reasons[VERDICT_COUNT] = {
        [SKIP_EMPTY] = "empty",
        [SKIP_OWN] = "this program's own output",
        [SKIP_TABLE] = "nanoGPT's table of characters",
        [SKIP_STRAY] = images ? "not PNG, JPEG or BMP, among images"
                              : "images among text (--data-format images takes just them)"};
    LeftOut lists[VERDICT_COUNT] = {[SKIP_OWN] = group->search.own};
    group->search.own = (LeftOut){0};
    for (Candidate *file = group->files; file < group->files + group->search.count; file++) {
        if (file->verdict == KEPT && images != (file->input.format == DATA_IMAGES))
            file->verdict = SKIP_STRAY;
        left_out_add(&lists[file->verdict], file->input.path);
    }
    const char *path = group->search.path;
    bool ok = lists[KEPT].count > 0;
    Verdict cause = lists[SKIP_OWN].count > 0 ? SKIP_OWN : SKIP_TABLE;
    if (!ok && lists[SKIP_STRAY].count > 0)
        error_set(error, "%s: has %s images (PNG, JPEG or BMP), but --data-format is %s", path,
                  images ? "no" : "only", data_format_names[asked]);
    else if (!ok && lists[cause].count > 0)
        error_set(error, "%s: holds nothing but %s, such as %s; name a file to read it even so",
                  path, reasons[cause], lists[cause].first);
    else if (!ok)
        error_set(error, "%s: %s", path,
                  group->search.is_group ? "all of its files are empty" : "the file is empty");
    for (int i = 0; i < VERDICT_COUNT; i++) left_out_report(&lists[i], ok ? reasons[i] : NULL);
    return ok;
}

// Returns whether that changes how any file is read.
static bool keep_former_reading(Group *group) {
    bool has_changed = false;
    for (Candidate *file = group->files; file < group->files + group->search.count; file++) {
        DataFormat former = file->detection.former_format;
        if (file->verdict != KEPT || former == DATA_AUTO) continue;
        if (!has_changed && !group->query->is_quiet)
            warning("%s: is read as %s, as the release that began this run did", file->input.path,
                    data_format_names[former]);
        has_changed = true;
        file->detection = (Detection){.format = former};
        file->input.format = former;
    }
    return has_changed;
}

// ---- Chats or text ----

static Opening opening_of(const Input *input, const InputsQuery *query, Error *error) {
    if (!is_read_as_text(input->format) || input->format == DATA_TEXT) return OPENING_TEXT;
    return documents_opening(input->path, input->format, query->text_key, error);
}

static bool suggest_plain_text(Error *error) {
    return error_set(error, "%s; or read it as it is with --data-format text", error->message);
}

// JSON Lines are data and no stray, so they stay, to be refused as text among chats.
static bool settle_chats(Group *group, Error *error) {
    LeftOut strays = {0};
    bool ok = true;
    for (Candidate *file = group->files; ok && file < group->files + group->search.count; file++) {
        const Input *input = &file->input;
        if (file->verdict != KEPT || file->opening == OPENING_CHAT) continue;
        if (file->opening == OPENING_BAD_CHAT) {
            ok = false;
            opening_of(input, group->query, error);
            if (file->detection.is_guess) suggest_plain_text(error);
        } else if (input->format != DATA_JSONL || file->opening == OPENING_EMPTY ||
                   record_file_is_paperwork(input->path)) {
            file->verdict = SKIP_STRAY;
            left_out_add(&strays, input->path);
        }
    }
    left_out_report(&strays, ok ? "not chats, among chats" : NULL);
    return ok;
}

// JSON or a table with no documents in it, such as a package.json among source code, is plain text.
// But if it is all that the path stands for, a wrong --text-key is likelier, and it is refused.
static bool settle_documents(Group *group, Error *error) {
    int64_t kept = 0, plain = 0;
    bool is_sure = false;
    for (Candidate *file = group->files; file < group->files + group->search.count; file++) {
        Input *input = &file->input;
        if (file->verdict != KEPT) continue;
        kept++;
        if (!file->detection.may_be_plain || file->opening == OPENING_TEXT ||
            file->opening == OPENING_EMPTY)
            continue;
        if (plain == 0 && opening_of(input, group->query, error) == OPENING_CHAT)
            error_set(error,
                      "%s: has chats, but is found among more text; name it to train on them",
                      input->path);
        file->opening = OPENING_TEXT;
        input->format = DATA_TEXT;
        is_sure |= !file->detection.is_guess;
        plain++;
    }
    if (plain == 0) return true;
    if (plain == kept && is_sure) return suggest_plain_text(error);
    if (group->query->is_quiet) return true;
    if (plain == 1)
        warning("%s. It is read as plain text", error->message);
    else
        warning("%s. It and %" PRId64 " more are read as plain text", error->message, plain - 1);
    return true;
}

static bool settle_kind(Group *group, Error *error) {
    RecordCensus census = {0};
    for (Candidate *file = group->files; file < group->files + group->search.count; file++) {
        if (file->verdict != KEPT) continue;
        file->opening = opening_of(&file->input, group->query, error);
        CensusKind kind = file->opening == OPENING_CHAT       ? CENSUS_CHATS
                          : file->opening == OPENING_BAD_CHAT ? CENSUS_MALFORMED_CHATS
                                                              : CENSUS_OTHERS;
        record_census_add(&census, kind, file->input.path, file->input.bytes);
    }
    return record_census_favours_chats(&census) ? settle_chats(group, error)
                                                : settle_documents(group, error);
}

// A file that cannot be read is refused for its own fault, since it may be meant as chats.
static bool refuse_mix(const Input *chats, const Input *other, const InputsQuery *query,
                       Error *error) {
    Opening opening = opening_of(other, query, error);
    return opening != OPENING_BAD && opening != OPENING_BAD_CHAT &&
           error_set(error,
                     "%s: has chats, but %s has none; a run takes chats or text, so leave one out",
                     chats->path, other->path);
}

// ---- The whole list ----

static bool append(Inputs *inputs, Input input, const InputsQuery *query, Error *error) {
    if (inputs->count == INPUTS_MAX_FILES) return inputs_refuse_too_many(input.path, error);
    bool is_image = input.format == DATA_IMAGES;
    if (inputs->count > 0 && is_image != inputs_are_images(inputs))
        return error_set(error, "%s: is %san image, unlike %s; a run takes images or text",
                         input.path, is_image ? "" : "not ", inputs->files[0].path);
    if (inputs->count > 0 && input.has_chats != inputs_are_chats(inputs))
        return input.has_chats ? refuse_mix(&input, inputs->files, query, error)
                               : refuse_mix(inputs->files, &input, query, error);
    input.path = heap_format("%s", input.path);
    inputs->files = list_grow(inputs->files, inputs->count, sizeof(Input));
    inputs->files[inputs->count++] = input;
    return true;
}

static bool append_kept(Inputs *inputs, const Group *group, Error *error) {
    for (const Candidate *file = group->files; file < group->files + group->search.count; file++) {
        if (file->verdict != KEPT) continue;
        if (file->detection.foreign)
            return inputs_refuse_foreign(file->input.path, file->detection.foreign, error);
        Input input = file->input;
        input.has_chats = file->opening == OPENING_CHAT;
        if (!append(inputs, input, group->query, error)) return false;
    }
    return true;
}

static bool add_path(Inputs *inputs, const InputsQuery *query, int source, Error *error) {
    Group group = {.query = query};
    Search *search = &group.search;
    bool ok = inputs_search(search, query->paths[source], query->out, error);
    group.files = heap_allocate(search->count + 1, sizeof(Candidate));
    for (int64_t i = 0; ok && i < search->count; i++) {
        group.files[i].input =
            (Input){.path = search->found[i], .source = source, .is_named = !search->is_group};
        ok = examine(&group.files[i], query, error);
    }
    ok = ok && leave_out_strays(&group, error);
    if (ok && query->keeps_former_reading) inputs->is_read_as_before |= keep_former_reading(&group);
    ok = ok && settle_kind(&group, error) && append_kept(inputs, &group, error);
    free(group.files);
    inputs_search_free(search);
    return ok;
}

static void warn_of_wide_ids(const Inputs *inputs) {
    for (const Input *file = inputs->files; file < inputs->files + inputs->count; file++) {
        if (file->format != DATA_UINT32) continue;
        warning("%s: its ids look 32 bits wide, and are read so; say which it is with "
                "--data-format uint32 or uint16",
                file->path);
        return;
    }
}

bool inputs_select(Inputs *inputs, const InputsQuery *query, Error *error) {
    *inputs = (Inputs){0};
    for (int i = 0; i < query->path_count; i++) {
        if (add_path(inputs, query, i, error)) continue;
        inputs_free(inputs);
        return false;
    }
    if (inputs->count == 0) return error_set(error, "no data was named; give --data PATH");
    inputs_leave_out_repeats(inputs);
    if (query->format == DATA_AUTO && !query->is_quiet) warn_of_wide_ids(inputs);
    return true;
}

bool inputs_find(Inputs *inputs, const char *const *paths, int path_count, DataFormat format,
                 Error *error) {
    InputsQuery query = {paths, path_count, format, .text_key = "text", .is_quiet = true};
    return inputs_select(inputs, &query, error);
}

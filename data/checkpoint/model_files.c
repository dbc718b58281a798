#include "data/checkpoint/model_files.h"

#include "data/checkpoint/side_files.h"

bool model_files_read(ModelFiles *files, const ModelFolder *model, const Tokenizer *tokenizer,
                      bool sets_dropout, Error *error) {
    *files = (ModelFiles){.sets_dropout = sets_dropout};
    if (!model || !model->has_config) return true;
    // A folder with no vocabulary may still have a chat template, say.
    if (tokenizer->origin == TOKENIZER_MISSING &&
        !tokenizer_read_files(&files->side_files, model->path, error))
        return false;
    return side_files_read(&files->side_files, model->path, error) &&
           json_load_in(&files->config, model->path, MODEL_CONFIG_FILE, error);
}

void model_files_free(ModelFiles *files) {
    json_free(&files->config);
    file_copies_free(&files->side_files);
}

bool model_files_save(const char *folder, const ModelFiles *files, ModelShape shape, double dropout,
                      const Tokenizer *tokenizer, const TensorSource *weights, Error *error) {
    if (tokenizer && !tokenizer_save(tokenizer, folder, error)) return false;
    if (!files || files->config.type != JSON_OBJECT)
        return model_config_save(folder, shape, dropout, tokenizer, error);
    ConfigChanges changes = {shape, files->sets_dropout || dropout > 0, dropout, weights};
    return file_copies_write(&files->side_files, folder, error) &&
           model_config_save_changed(folder, &files->config, changes, error);
}

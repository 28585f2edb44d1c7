#include "base/options.h"
#include "base/settings.h"
#include "tuning/model.h"

symcoll_status symcoll_predict(const char *call, int ranks, size_t bytes,
                               const symcoll_predict_opts *given, symcoll_prediction *prediction) {
    if (!call || !prediction)
        return sc_null_argument("predict", call ? "prediction" : "call");
    symcoll_predict_opts opts;
    SC_TRY(sc_read_options("predict", given, &opts, sizeof opts));
    const char *path = opts.profile ? opts.profile : sc_setting_text(SC_SETTING_PROFILE);
    if (!path)
        return sc_error(SYMCOLL_ERR_ARGUMENT,
                        "predict: there is no profile; make one with `symcoll tune`, and name it "
                        "as `profile` or in %s",
                        sc_settings[SC_SETTING_PROFILE].variable);
    sc_profile profile;
    symcoll_status status = sc_profile_load(path, &profile);
    if (status == SYMCOLL_OK) {
        status = sc_model_predict(&profile, call, ranks, bytes, &opts, prediction);
        sc_profile_free(&profile);
    }
    return sc_in_context("predict", status);
}

"""Where each LightGBM parameter goes, by its main name."""

from ..config import Refusal, Rules, by_scope

_NETWORK = Refusal("the Spark and Dask estimators set up the network themselves")

RULES = Rules(
    "LightGBM",
    by_scope(
        TREES="""num_leaves max_depth min_data_in_leaf min_sum_hessian_in_leaf lambda_l2
            bagging_fraction bagging_freq bagging_seed feature_fraction feature_fraction_bynode
            feature_fraction_seed extra_trees extra_seed path_smooth boosting data_sample_strategy
            top_rate other_rate use_quantized_grad num_grad_quant_bins quant_train_renew_leaf
            stochastic_rounding tree_learner top_k""",
        FIRST="""monotone_constraints monotone_constraints_method monotone_penalty lambda_l1
            min_gain_to_split max_delta_step forcedsplits_filename cegb_tradeoff cegb_penalty_split
            cegb_penalty_feature_lazy cegb_penalty_feature_coupled""",
        ALL="""learning_rate interaction_constraints feature_contri min_data_per_group
            max_cat_threshold cat_l2 cat_smooth max_cat_to_onehot deterministic force_col_wise
            force_row_wise histogram_pool_size verbosity gpu_platform_id
            gpu_device_id gpu_device_id_list gpu_use_dp num_gpu""",
        BINS="""max_bin max_bin_by_feature min_data_in_bin bin_construct_sample_cnt
            data_random_seed is_enable_sparse enable_bundle use_missing zero_as_missing
            forcedbins_filename device_type""",
        LOOP="""num_iterations objective metric early_stopping_round early_stopping_min_delta
            first_metric_only seed num_threads boost_from_average categorical_feature time_out
            local_listen_port""",
        INERT="""importance_type feature_pre_filter pre_partition saved_feature_importance_type
            drop_rate max_drop skip_drop xgboost_dart_mode uniform_drop drop_seed linear_lambda
            refit_decay_rate objective_seed sigmoid alpha fair_c poisson_max_delta_step
            tweedie_variance_power lambdarank_truncation_level lambdarank_norm label_gain
            lambdarank_position_bias_regularization eval_at multi_error_top_k auc_mu_weights
            metric_freq is_provide_training_metric pred_early_stop pred_early_stop_freq
            pred_early_stop_margin predict_raw_score predict_disable_shape_check task config data
            valid input_model output_model output_result snapshot_freq convert_model
            convert_model_language save_binary two_round header label_column weight_column
            group_column ignore_column precise_float_parser parser_config_file""",
    ),
    {
        "bagging_by_query": Refusal("it belongs to ranking", (False,)),
        "num_class": Refusal("the target is one number", (1,)),
        "num_machines": Refusal(_NETWORK.reason, (1,)),
        "machines": _NETWORK,
        "machine_list_filename": _NETWORK,
        "start_iteration_predict": Refusal("prediction uses the whole model", (0,)),
        "num_iteration_predict": Refusal("prediction uses the whole model", (-1,)),
        "predict_leaf_index": Refusal("ask get_booster() for leaves", (False,)),
        "predict_contrib": Refusal("use explain.contributions", (False,)),
    },
    {
        "boosting": ("gbdt", "gbrt", "goss"),
        "class_weight": (),
        **dict.fromkeys(("linear_tree", "reg_sqrt", "is_unbalance"), (False, "false")),
        **dict.fromkeys(("scale_pos_weight", "pos_bagging_fraction", "neg_bagging_fraction"), (1,)),
    },
    {
        "lambda_l1": 1,
        "max_delta_step": 1,
        "min_gain_to_split": 2,
        "cegb_penalty_split": 2,
        "cegb_penalty_feature_lazy": 2,
        "cegb_penalty_feature_coupled": 2,
    },
    {
        "min_data_in_leaf": 20,
        "min_data_per_group": 100,
        "min_sum_hessian_in_leaf": 1e-3,
        "lambda_l1": 0.0,
        "lambda_l2": 0.0,
        "min_gain_to_split": 0.0,
    },
)

defaults:
  - _self_
  - retriever: bm25
  - planner: t5
  - executor: t5
  - reward: default
  - schedule: sigmoid
  - algorithm: grpo_sil
  - method: planner
  - engine: torch
  - planner_engine: null
  - teacher: null
  - controller: null
  - stepwise: null
  - credit: decoupled
  - cache: null
  - runtime: ray
  - data: world
  - experiment: null

name: null  # null: that of the experiment or, with none, of the data
seed: 0
out: null  # null: runs/NAME-HASH, so the same command resumes and another gets a folder of its own
support_model: MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli  # an NLI model, with which `ask` checks its answers; null: none

val:  # cut from train, with no shared step, where the data has no val of its own
  share: 0.1
  max_questions: 120
  per_file: 0  # above 0, this many questions with evidence are cut from each training file, in place of the two keys above

rl:  # `algorithm` adds the advantage and the loss, and may change these
  steps: 20
  questions: 20  # in each step
  samples: 6  # plans for each question, which form its group
  max_draws: 1  # dynamic sampling: questions are drawn at most this often, until `questions` groups are not tied
  min_entropy: 0.0  # per token; below it, the temperature rises to at most twice its value. 0: it stays
  extensions: 0  # each group's best plan is tried this often with a further step; one that earns more replaces the worst
  scale_by_batch: false  # true: a batch's advantages are divided by their root mean square
  self_imitation:  # each update also imitates the best plans of earlier groups
    plans: 0  # in each update
    weight: 1.0  # a replayed token counts this many times the advantage that its plan had
    min_reward: 0.0  # above 0, a plan is kept only if it earns this share of its terms' summed weights
  max_questions: 0  # RL draws from this many of the training questions; 0: from all
  balance_groups: false  # true: n questions that share steps are drawn as often as √n that do not
  temperature: 1.0
  updates_per_batch: 1  # the first update's ratio is 1, so a loss's clipping acts only from the second
  average: token  # of the loss: token, sequence or constant
  decay: false  # true: the learning rate falls to 0 over `steps`
  kl_weight: 0.0
  overlap: false  # true: the next batch is sampled and run while this one trains, and is one step stale
  importance_cap: 2.0  # where an engine samples from a copy, the most that a token's weight is raised; 0: no correction
  execute_share: 1.0  # of the questions; the rest get the plan terms alone, if the reward has any
  compose: false  # a plan that ends in one step is paid for that step's answer; true: for the one that the executor composes
  validate_every: 10  # steps; 0: no validation, and the last checkpoint is kept
  validate_answers: false  # true: val is answered and val_f1 is logged, even if the reward needs no answer
  tuning: {lora_rank: 0, lora_alpha: 32.0, embeddings: false}
  optimizer:
    learning_rate: ${policy_rate:2.0e-4,${..tuning.lora_rank}}  # or the planner's `full_tuning_rate`, without LoRA
    warmup_steps: 2
    weight_decay: 0.0
    max_grad_norm: 1.0
    micro_batch_tokens: null  # null: what suits the device

environment:
  _target_: envs.SearchEnvironment
  batch_size: null  # steps sent to a worker at once; null: 128 on a CPU, and 1024 on GPUs
  remember: 50000  # results of steps that are kept, so that an equal step is not run again

evaluation:
  batch_questions: null  # answered at once; null: 256 on a CPU, and 2048 on GPUs
  rows:  # reported beside `method`; set one to null to skip it
    single_shot:
      agent: {_target_: apex.agents.SingleShot, passages: "${executor.single_shot_passages}"}
      planner: null
    warm_start:
      agent: {_target_: apex.agents.PlanFirst}
      planner: warm_start
    planner:
      agent: {_target_: apex.agents.PlanFirst}
    gold_plan:
      agent: {_target_: apex.agents.GoldPlan}
      planner: null
  plan_metrics:  # reward terms that are reported, whatever the reward
    plan_f1:
      _target_: rewards.MatchingF1
      threshold: 0.8
      matcher:
        _target_: rewards.HungarianMatcher
        encoder: {_target_: apex.models.SentenceEncoder, model: sentence-transformers/all-MiniLM-L6-v2}
  plans_only: []  # eval sets whose plans are scored and not run
  blame: true  # find the part at fault for each wrong answer, which also runs its gold plan
  rewards: true  # score each episode by `reward` too, for the report

logging:
  tensorboard: true
  wandb: null  # arguments of wandb.init, such as {project: apex}; it needs the wandb extra
  rollouts_every: 1  # 0 keeps none

warm_start_stage:
  _target_: apex.runs.stages.WarmStart
planner_stage:
  _target_: apex.runs.stages.PlannerRl

stages:  # a config section may bring more, or replace some of these
  - _target_: apex.runs.stages.Index
  - ${warm_start_stage}
  - _target_: apex.runs.stages.ExecutorSft
  - _target_: apex.runs.stages.ExecutorCheck
  - _target_: apex.runs.stages.Baselines
  - ${planner_stage}
  - _target_: apex.runs.stages.Evaluate
  - _target_: apex.runs.stages.Report

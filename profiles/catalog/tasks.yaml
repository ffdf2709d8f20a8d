# What an architecture is for, by patterns that are searched in its name. They follow the tables of vLLM 0.27.1's
# model registry. Any other architecture generates text.
version: 1
# The first match decides. Only embed and rerank can be proven.
tasks:
  speech to text: Whisper|ASR|Asr|Canary|FireRedLID|ForCTC$|RealtimeGeneration$
  rerank: ForRanking$
  late interaction: ColBERT|^ColPali|^ColQwen|^OpsColQwen|ForRetrieval$
  reward: RewardModel(ing)?$
  token classification: ForTokenClassification$|ForQuestionAnswering$
  classification: Classification(Model)?$
  masked language modelling: ForMaskedLM$|ForPreTraining$
  text to text: ^(M?T5|M?Bart|Pegasus|M2M100)ForConditionalGeneration$|^MarianMTModel$
  embed: Embed(ding|dings)?(V\d+)?Model$|ForTextEncoding$|BidirectionalModel$|(Bert|Roberta|MPNet)Model$|^(Gte|GteNew|New|Llama|Mistral|Qwen2|Qwen3|Gemma2|Gemma3Text|CLIP|Siglip)Model$
# The engines hold the chat format of these in code, so their checkpoints need no template.
chat_without_template: ^DeepseekV(32|4)|^KimiK3|^MoonshotKimia|^Inkling|^Grok|^GptOss|^Deepseek(OCR|VL)|^UnlimitedOCR

from .checkpoint import (
    Checkpoint as Checkpoint,
    locate as locate,
    quiet_transformers as quiet_transformers,
    require_extra as require_extra,
    save_state as save_state,
    saving_model as saving_model,
)
from .engine.shortcuts import SHARING as SHARING, exactness_of as exactness_of
from .hardware import (
    choose_device as choose_device,
    choose_dtype as choose_dtype,
    is_out_of_memory as is_out_of_memory,
    release_memory as release_memory,
    training_state as training_state,
)
from .language import ModelOptions as ModelOptions
from .loader import (
    CachedModel as CachedModel,
    keeping_replies as keeping_replies,
    open_model as open_model,
)
from .remote.transport import (
    HttpResponse as HttpResponse,
    Transport as Transport,
    fan_out as fan_out,
    is_settled as is_settled,
    server_url as server_url,
)
from .scheduler import (
    SampleCall as SampleCall,
    Scheduler as Scheduler,
    ScoreCall as ScoreCall,
    Work as Work,
)
from .sentences import (
    Embeds as Embeds,
    Infers as Infers,
    Relation as Relation,
    open_embeddings as open_embeddings,
    open_inference as open_inference,
)
from .token_model import (
    Ids as Ids,
    SampleRequest as SampleRequest,
    TokenModel as TokenModel,
    TokenSpan as TokenSpan,
)
from .transcript import (
    opening_of as opening_of,
    setting_of as setting_of,
    turns_of as turns_of,
    with_passages as with_passages,
)

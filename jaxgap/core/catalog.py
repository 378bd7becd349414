"""The built-in entries of the registry: name, import path inside the package, description."""

BUILT_IN: dict[str, list[tuple[str, str, str]]] = {
    "task": [
        ("walker-walk", "envs.tasks.walker:WALK", "planar biped; move at 1 m/s"),
        ("walker-stand", "envs.tasks.walker:STAND", "planar biped; stand upright"),
        ("walker-run", "envs.tasks.walker:RUN", "planar biped; move at 8 m/s"),
        ("cartpole-swingup", "envs.tasks.cartpole:SWINGUP", "swing a hanging pole up and hold it"),
        ("cartpole-balance", "envs.tasks.cartpole:BALANCE", "keep a pole upright"),
        ("ball_in_cup-catch", "envs.tasks.ball_in_cup:CATCH", "catch a ball on a string; sparse"),
        ("finger-spin", "envs.tasks.finger:SPIN", "keep a body spinning; sparse"),
        ("cheetah-run", "envs.tasks.cheetah:RUN", "planar runner; move at 10 m/s"),
        ("reacher-easy", "envs.tasks.reacher:EASY", "touch a large target; sparse"),
        ("reacher-hard", "envs.tasks.reacher:HARD", "touch a small target; sparse"),
    ],
    "agent": [
        ("sac", "agents.methods.sac:METHOD", "soft actor-critic from pixels, no augmentation"),
        ("rad", "agents.methods.rad:METHOD", "SAC on random crops of a larger render"),
        ("drq", "agents.methods.drq:METHOD", "SAC on randomly shifted frames"),
        ("svea", "agents.methods.svea:METHOD", "DrQ whose critic also sees a strong augmentation"),
        ("random", "agents.methods.random:METHOD", "uniform actions; trains nothing"),
    ],
    "shift": [
        ("clean", "envs.shift:clean", "the training environment"),
        ("color_easy", "shifts.colors:color_easy", "DMC-GB's 100 mild palettes; needs --assets"),
        ("color_hard", "shifts.colors:color_hard", "DMC-GB's 100 strong palettes; needs --assets"),
        ("video_easy", "shifts.videos:video_easy", "DMC-GB's 10 clips as sky; needs --assets"),
        ("video_hard", "shifts.videos:video_hard", "its 100 clips as sky and floor; needs --assets"),
        ("synth_color_easy", "shifts.colors:synth_color_easy", "synthetic: 100 mild palettes"),
        ("synth_color_hard", "shifts.colors:synth_color_hard", "synthetic: 100 strong palettes"),
        ("synth_video_easy", "shifts.videos:synth_video_easy", "synthetic: 10 clips as sky"),
        ("synth_video_hard", "shifts.videos:synth_video_hard", "synthetic: 100 as sky and floor"),
        ("video", "shifts.videos:video", "video:DIR, your clips or images as sky and floor"),
    ],
    "augmentation": [
        ("identity", "augment.geometric:identity", "no change"),
        ("shift", "augment.geometric:shift", "replicate the edges, then crop back"),
        ("crop", "augment.geometric:crop", "a random window"),
        ("random_conv", "augment.photometric:random_conv", "a random 3x3 filter and a sigmoid"),
    ],
    "encoder": [
        ("dmcgb", "nets.encoders:DMCGB", "DMC-GB's 11 convolutions"),
        ("drqv2", "nets.encoders:DRQV2", "DrQ-v2's 4 convolutions"),
        ("small", "nets.encoders:SMALL", "2 strided convolutions, fast on CPU"),
    ],
    "preset": [
        ("smoke", "core.presets:SMOKE", "seconds; checks that everything runs"),
        ("quick", "core.presets:QUICK", "minutes on two CPU cores; small images and networks"),
        ("fast", "core.presets:FAST", "for a GPU; a shallow encoder and many environments"),
        ("reference", "core.presets:REFERENCE", "published networks and settings; 500k frames"),
        ("dmcgb", "core.presets:DMCGB", "the same for 500k agent steps, with DMC-GB's evaluation"),
    ],
    "policy": [],
}

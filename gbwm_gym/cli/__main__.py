from gbwm_gym.cli import main

main()
